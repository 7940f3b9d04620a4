support_sources = files(
  'costing.c',
  'offers.c',
  'plans.c',
  'support.c',
)
test_support = static_library('test_support', support_sources,
  include_directories: private_includes,
  dependencies: dependencies + [cmocka],
)

# Each name is a file, test_<name>.c. Keep the list sorted.
foreach name : [
  'annotate',
  'base',
  'bindings',
  'canonical',
  'cost_families',
  'cost_samples',
  'expr',
  'fused_params',
  'golden',
  'graph',
  'memo',
  'onnx',
  'packing',
  'packing_families',
  'planner',
  'rewrite',
  'target',
  'shape_facts',
  'shape_limits',
  'shape_rules',
  'shape_values',
  'text',
  'text_errors',
  'wire',
]
  test(name,
    executable('test_' + name, 'test_@0@.c'.format(name),
      include_directories: private_includes,
      link_with: [test_support, libfuseplan.get_static_lib()],
      dependencies: dependencies + [cmocka],
    ),
    workdir: meson.project_source_root(),
    timeout: 300,
  )
endforeach
