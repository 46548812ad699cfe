package protocol

import "time"

// A Desktop holds the links to a space's browser and editor. Whoever has one
// can do all that a command in the space can, with no API key.
type Desktop struct {
	VNCURL    string    `json:"vncUrl" doc:"A page that shows the display, with its browser."`
	EditorURL string    `json:"editorUrl" doc:"VS Code, open on /workspace."`
	CDPURL    string    `json:"cdpUrl" doc:"The browser's DevTools WebSocket, as Playwright's connectOverCDP takes it."`
	ExpiresAt time.Time `json:"expiresAt"`
}
