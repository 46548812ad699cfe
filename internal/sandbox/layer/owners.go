package layer

import (
	"archive/tar"
	"path"
)

// Owners calls visit for each path that Flatten writes and that root's user and group do not both own.
// An id of count or more becomes nobody's.
func (t *Tree) Owners(count int, visit func(path string, uid, gid int)) {
	ids := Owner{Count: count}
	var walk func(at string, n *node)
	walk = func(at string, n *node) {
		if (n.UID != 0 || n.GID != 0) && n.Type != tar.TypeChar && n.Type != tar.TypeBlock {
			visit(at, ids.hostID(n.UID), ids.hostID(n.GID))
		}
		for name, child := range n.children {
			walk(path.Join(at, name), child)
		}
	}
	walk("/", t.root)
}
