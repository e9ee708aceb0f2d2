"""From each kind of file to blocks of cells that are not yet typed or checked."""
