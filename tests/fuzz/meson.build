# Each is the harness, and the mutator that knows its input's syntax.
fuzzers = {
  'onnx': ['model.c', 'mutation.c', 'fields.c'],
  'text': ['model.c', 'mutation.c', 'words.c'],
  'profile': ['profile.c', 'mutation.c', 'words.c'],
  'target': ['target.c', 'mutation.c', 'words.c'],
  'cache': ['cache.c'],
}
programs = []
foreach name, own_sources : fuzzers
  programs += executable(name, 'trial.c', own_sources,
    include_directories: private_includes,
    link_with: libfuseplan.get_static_lib(),
    link_args: '-fsanitize=fuzzer',
    dependencies: dependencies,
  )
endforeach
alias_target('fuzzers', programs)
