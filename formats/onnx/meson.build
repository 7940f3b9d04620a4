sources += files(
  'attribute.c',
  'external.c',
  'fix_features.c',
  'fix_operands.c',
  'fix_params.c',
  'function.c',
  'graph.c',
  'mentions.c',
  'node.c',
  'operators.c',
  'reader.c',
  'scope.c',
  'tensor.c',
  'types.c',
  'wire.c',
)

subdir('write')
