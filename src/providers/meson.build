sources += files(
  'function.c',
  'marker.c',
  'process.c',
  'providers.c',
)
front_end_sources += files('lifecycle.c', 'point.c', 'timer.c')
