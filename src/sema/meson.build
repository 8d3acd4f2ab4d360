sources += files('effects.c', 'state.c', 'timing.c', 'touches.c')
