"""The forms of a top-level statement, and the marks that a dotted name may carry."""

DEF, CLASS, IMPORT, OTHER = "def", "class", "import", "other"
IMPORTED = ":"  # Starts a chain that names a module itself, as after an import inside a function.
VARIABLE = ".!"  # Ends a chain that counts only if it names a variable.
