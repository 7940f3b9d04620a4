sources += files(
  'call.c',
  'costs.c',
  'diff.c',
  'model.c',
  'targets.c',
)
