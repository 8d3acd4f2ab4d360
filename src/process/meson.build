sources += files(
  'catalog.c',
  'command.c',
  'family.c',
  'follow.c',
  'helper.c',
  'install.c',
  'journal.c',
  'maps.c',
  'share.c',
  'startup.c',
  'targets.c',
  'tracee.c',
)
