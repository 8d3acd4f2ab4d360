sources += files('object.c', 'ranges.c')
