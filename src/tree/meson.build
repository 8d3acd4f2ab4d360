front_end_sources += files('builtins.c', 'tree.c')
