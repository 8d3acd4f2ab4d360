sources += files('channels.c', 'explain.c', 'session.c')
