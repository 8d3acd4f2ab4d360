sources += files('effects.c', 'state.c', 'touches.c')
