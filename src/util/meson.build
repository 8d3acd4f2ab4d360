sources += files('arena.c', 'diag.c', 'error.c', 'proc.c', 'suggest.c', 'thread.c')
