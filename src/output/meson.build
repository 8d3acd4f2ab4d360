sources += files('output.c')
