cmocka = dependency('cmocka', required: get_option('tests'))
if cmocka.found()
  subdir('c')
  # Built here for its warnings; tests/python/test_meson_install.py runs it against an installed library.
  executable('framework',
    files('../examples/framework/fusion.c', '../examples/framework/graph.c', '../examples/framework/main.c'),
    include_directories: public_includes,
    link_with: libfuseplan.get_shared_lib(),
    dependencies: cc.find_library('m', required: false),
  )
  executable('cuda', files('../examples/cuda.c'),
    include_directories: public_includes,
    link_with: libfuseplan.get_shared_lib(),
  )
endif
if get_option('fuzzers')
  subdir('fuzz')
endif
