cli_files = files('main.c', 'options.c')
