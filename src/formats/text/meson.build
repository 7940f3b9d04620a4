sources += files(
  'fields.c',
  'fragment.c',
  'literal.c',
  'read.c',
  'real.c',
  'scanner.c',
  'scope.c',
  'types.c',
  'values.c',
  'write.c',
)
