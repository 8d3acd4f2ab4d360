sources += files('builtins.c', 'tree.c')
