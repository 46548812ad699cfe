package protocol

import "time"

// PreviewOptions describe a preview to make.
type PreviewOptions struct {
	Port int `json:"port" minimum:"1" maximum:"65535"`
	// TTLSeconds defaults to an hour.
	TTLSeconds *int64 `json:"ttlSeconds,omitempty" minimum:"1" maximum:"604800" doc:"How long the URL works; an hour by default."`
}

// Validate checks the options. Its error is an *Error that names the field.
func (o PreviewOptions) Validate() error {
	const week = 7 * 24 * 60 * 60
	if o.Port < 1 || o.Port > 65535 {
		return Invalid("port", "must be from 1 to 65535, not %d", o.Port)
	}
	if o.TTLSeconds != nil && (*o.TTLSeconds < 1 || *o.TTLSeconds > week) {
		return Invalid("ttlSeconds", "must be from 1 to %d, not %d; a preview always expires", week, *o.TTLSeconds)
	}
	return nil
}

// A Preview lets whoever has its URL reach one port of a space, with no API key.
type Preview struct {
	URL       string    `json:"url" doc:"Whoever has it reaches the port, with no API key."`
	Port      int       `json:"port"`
	ExpiresAt time.Time `json:"expiresAt"`
}
