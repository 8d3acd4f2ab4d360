sources += files(
  'function.c',
  'lifecycle.c',
  'marker.c',
  'point.c',
  'process.c',
  'providers.c',
  'timer.c',
)
