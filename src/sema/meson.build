front_end_sources += files('effects.c', 'state.c', 'timing.c', 'touches.c')
