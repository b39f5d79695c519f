"""Cooperative groups. A kernel that calls `this_grid().sync()` is launched with all its blocks resident at once."""

from keelback.cuda.stubs import Stub

this_grid = Stub("cuda.cg.this_grid", "this_grid(): the group of all threads of the launch; its sync() waits for them.")


class GridGroup:
    """The class of what `this_grid` gives, for annotations."""

    sync = Stub("cuda.cg.GridGroup.sync", "Waits for all threads of the launch.")
