"""What the steps of a loop allow: other orders, array axes and threads."""
