support_sources = files(
  'building.c',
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
  'api',
  'api_memory',
  'attention',
  'base',
  'bindings',
  'builder',
  'canonical',
  'cost_families',
  'cost_samples',
  'expr',
  'forms',
  'fused_params',
  'golden',
  'graph',
  'kernel_verifier',
  'kernels',
  'limits',
  'memo',
  'onnx',
  'packing',
  'packing_families',
  'plan_properties',
  'passes',
  'planner',
  'profile',
  'registry',
  'report',
  'rewrite',
  'session_threads',
  'shape_facts',
  'shape_limits',
  'shape_rules',
  'shape_values',
  'sizes',
  'steps',
  'target',
  'text',
  'text_errors',
  'threads',
  'wire',
  'write',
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

instruction_sets = ['BASELINE']
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += ['AVX2', 'AVX512']
endif
foreach instructions : instruction_sets
  name = 'vector_math_' + instructions.to_lower()
  test(name,
    executable('test_' + name, 'test_vector_math.c',
      c_args: '-DFOR_' + instructions,
      include_directories: private_includes,
      dependencies: dependencies + [cmocka],
    ),
    suite: 'vector_math',
    timeout: 300,
  )
  name = 'vector_halves_' + instructions.to_lower()
  test(name,
    executable('test_' + name, 'test_vector_halves.c',
      c_args: '-DFOR_' + instructions,
      include_directories: private_includes,
      link_with: libfuseplan.get_static_lib(),
      dependencies: dependencies + [cmocka],
    ),
    timeout: 300,
  )
endforeach

# Built here for its warnings; the Python tests build it to match each library.
executable('kernel_host', 'kernel_host.c', dependencies: [dependency('dl'), dependency('threads')])
