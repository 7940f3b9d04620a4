sources += files(
  'branches.c',
  'copy.c',
  'draft.c',
  'export.c',
  'function.c',
  'graph.c',
  'model.c',
  'node.c',
  'original.c',
  'origins.c',
  'save.c',
  'weights.c',
)
