sources += files('arena.c', 'error.c')
