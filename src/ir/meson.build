sources += files(
  'build.c',
  'dtype.c',
  'expr/bounds.c',
  'expr/divide.c',
  'expr/parse.c',
  'expr/polynomial.c',
  'expr/print.c',
  'expr/substitute.c',
  'expr/summary.c',
  'expr/symbol.c',
  'graph.c',
  'intern.c',
  'lookup.c',
  'model.c',
  'op.c',
  'operand.c',
  'params.c',
  'topology.c',
  'type.c',
  'verify.c',
)

subdir('shape')
