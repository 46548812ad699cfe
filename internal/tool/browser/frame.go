package browser

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/dom"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/cdproto/target"
)

const (
	// worldName is that of the scripts' own globals, which the page cannot see or change.
	worldName = "agent-spaces"
	maxFrames = 64
	tagLength = 3
)

// Each script is one function, which runs in a frame and returns JSON text.
var (
	//go:embed scripts/read.js
	readScript string
	//go:embed scripts/element.js
	elementScript string
	//go:embed scripts/wait.js
	waitScript string
)

// A frame is one document of a tab.
type frame struct {
	session
	cdp.Frame
	parent *frame
	world  runtime.ExecutionContextID
}

// tag begins the references of the frame's elements. It differs from one
// document to the next, so that a stale reference hits nothing.
func (f *frame) tag() string {
	letters := make([]byte, tagLength)
	sum := crc32.ChecksumIEEE([]byte(string(f.ID) + string(f.LoaderID)))
	for i := range letters {
		const alphabet = "abcdefghjkmnpqrstuvwxyz" // without those that look like digits
		letters[i], sum = alphabet[sum%uint32(len(alphabet))], sum/uint32(len(alphabet))
	}
	return string(letters)
}

// framesOf returns the frames in a session's process, from its top one.
func framesOf(ctx context.Context, s session, parent *frame) (frames []*frame, _ error) {
	answer, err := query(ctx, s, page.GetFrameTree, cdp.Empty{})
	if err != nil {
		return nil, err
	}
	var add func(*page.FrameTree, *frame)
	add = func(tree *page.FrameTree, parent *frame) {
		if tree == nil || tree.Frame == nil || len(frames) == maxFrames {
			return
		}
		f := &frame{session: s, Frame: *tree.Frame, parent: parent}
		frames = append(frames, f)
		for _, child := range tree.ChildFrames {
			add(child, f)
		}
	}
	add(answer.FrameTree, parent)
	if len(frames) == 0 {
		return nil, errors.New("the browser shows no document")
	}
	return frames, nil
}

func (a *action) topFrame(ctx context.Context) (*frame, error) {
	frames, err := framesOf(ctx, a.tab.session, nil)
	if err != nil {
		return nil, err
	}
	return frames[0], nil
}

// frames returns the tab's frames, from the top one. It leaves out those of other processes that do not answer.
func (a *action) frames(ctx context.Context) ([]*frame, error) {
	frames, err := framesOf(ctx, a.tab.session, nil)
	if err != nil {
		return nil, err
	}
	others, err := query(ctx, a.root, target.GetTargets, target.GetTargetsParams{})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*responseTimeout)
	defer cancel()
	for i := 0; i < len(frames); i++ {
		for _, other := range others.TargetInfos {
			if other != nil && other.Type == "iframe" && other.ParentFrameID == frames[i].ID &&
				len(frames) < maxFrames && ctx.Err() == nil {
				frames = append(frames, a.remoteFrames(ctx, other.TargetID, frames[i])...)
			}
		}
	}
	return frames, nil
}

func (a *action) remoteFrames(ctx context.Context, id target.ID, parent *frame) []*frame {
	ctx, cancel := context.WithTimeout(ctx, 2*responseTimeout)
	defer cancel()
	s, known := a.tab.remote[id]
	if !known {
		var err error
		s, err = a.sessionOf(ctx, id)
		if err != nil || enableEvents(ctx, s) != nil {
			return nil
		}
		a.tab.remote[id] = s
	}
	frames, _ := framesOf(ctx, s, parent)
	return frames
}

// An evaluation is the part of a script's result that is safe to decode at any size.
type evaluation struct {
	Result struct {
		Value    string                 `json:"value"`
		ObjectID runtime.RemoteObjectID `json:"objectId"`
	} `json:"result"`
	ExceptionDetails *struct {
		Exception struct {
			Value       string `json:"value"`
			Description string `json:"description"`
		} `json:"exception"`
	} `json:"exceptionDetails"`
}

func (f *frame) createWorld(ctx context.Context) error {
	if f.world != 0 {
		return nil
	}
	made, err := query(ctx, f.session, page.CreateIsolatedWorld,
		page.CreateIsolatedWorldParams{FrameID: f.ID, WorldName: worldName})
	f.world = made.ExecutionContextID
	return err
}

// evaluate runs a script. A string that it throws is an error for the model.
func (f *frame) evaluate(ctx context.Context, script string, arguments ...any) (result evaluation, err error) {
	if err := f.createWorld(ctx); err != nil {
		return result, err
	}
	params := runtime.CallFunctionOnParams{
		FunctionDeclaration: script, ExecutionContextID: f.world, AwaitPromise: new(true),
	}
	for _, argument := range arguments {
		if object, ok := argument.(runtime.RemoteObjectID); ok {
			params.Arguments = append(params.Arguments, &runtime.CallArgument{ObjectID: object})
		} else {
			value, _ := json.Marshal(argument) // they are plain values
			params.Arguments = append(params.Arguments, &runtime.CallArgument{Value: value})
		}
	}
	if err := f.exchange(ctx, runtime.CallFunctionOn.Method, params, &result); err != nil {
		return result, err
	}
	thrown := result.ExceptionDetails
	switch {
	case thrown == nil:
		return result, nil
	case thrown.Exception.Value != "":
		return result, fmt.Errorf("%.1500s", thrown.Exception.Value)
	default:
		return result, fmt.Errorf("a script failed in the page: %.300q", thrown.Exception.Description)
	}
}

// call decodes a script's result, which must hold no list.
func (f *frame) call(ctx context.Context, into any, script string, arguments ...any) error {
	result, err := f.evaluate(ctx, script, arguments...)
	if err == nil && json.Unmarshal([]byte(result.Result.Value), into) != nil {
		return errors.New("a script's result is malformed")
	}
	return err
}

// child returns the one of frames that an element of f shows, or nil.
func (f *frame) child(ctx context.Context, frames []*frame, number int) *frame {
	element, err := f.evaluate(ctx, elementScript, "find", number)
	if err != nil {
		return nil
	}
	described, _ := query(ctx, f.session, dom.DescribeNode, dom.DescribeNodeParams{
		ObjectID: element.Result.ObjectID, Depth: new(int64(0)),
	})
	found := slices.IndexFunc(frames, func(each *frame) bool {
		return described.Node != nil && each.ID == described.Node.FrameID && each.parent == f
	})
	if found < 0 {
		return nil
	}
	return frames[found]
}

// owner returns the element of the parent that shows f.
func (f *frame) owner(ctx context.Context) (runtime.RemoteObjectID, error) {
	if err := f.parent.createWorld(ctx); err != nil {
		return "", err
	}
	owner, err := query(ctx, f.parent.session, dom.GetFrameOwner, dom.GetFrameOwnerParams{FrameID: f.ID})
	if err != nil {
		return "", err
	}
	resolved, err := query(ctx, f.parent.session, dom.ResolveNode, dom.ResolveNodeParams{
		BackendNodeID: owner.BackendNodeID, ExecutionContextID: f.parent.world,
	})
	if resolved.Object == nil {
		return "", errors.Join(errStale, err)
	}
	return resolved.Object.ObjectID, nil
}
