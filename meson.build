project('fuseplan', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=release'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_DEFAULT_SOURCE',
  '-DFP_VERSION="@0@"'.format(meson.project_version()),
  '-DFP_DEBUG=@0@'.format(get_option('debug').to_int()),
  # An enumerator that a switch forgets, such as a new op kind, must fail the build.
  '-Werror=switch',
  cc.get_supported_arguments(
    '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-Wformat=2',
    '-Wno-missing-field-initializers',
  ),
  language: 'c',
)

dependencies = [
  dependency('igraph', version: '>= 0.10', include_type: 'system'),
  dependency('libxxhash'),
  dependency('jansson'),
  dependency('threads'),
  cc.find_library('m', required: false),
]
public_includes = include_directories('include')
private_includes = include_directories('include', 'src')

subdir('include')
subdir('src')

# Declared here so that it builds as <builddir>/fuseplan. It sees the public header alone.
executable('fuseplan', cli_sources,
  include_directories: public_includes,
  link_with: libfuseplan.get_static_lib(),
  install: true,
)

subdir('tests')
