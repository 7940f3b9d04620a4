sources += files(
  'annotate.c',
  'canonical/layout.c',
  'canonical/merge.c',
  'canonical/order.c',
  'canonicalise.c',
  'plan.c',
  'sizes.c',
  'sweep.c',
)
