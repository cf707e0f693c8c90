"""Records a workspace, shows what changed, and restores it. See docs/undo.md.

`scan` turns folders into a `Snapshot` in the `Store`. `merge` works out what a change from one
snapshot to another means for a third, and `checkout` writes that. `History` is the way in.
"""
