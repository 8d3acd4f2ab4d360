front_end_sources += files('arena.c', 'diag.c', 'error.c', 'proc.c', 'suggest.c', 'thread.c')
