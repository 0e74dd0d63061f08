"""The two classes that users hold. They are thin: the work is in the other packages."""
