sources += files(
  'fields.c',
  'fragment.c',
  'literal.c',
  'read.c',
  'scanner.c',
  'scope.c',
  'types.c',
  'values.c',
  'write.c',
)
