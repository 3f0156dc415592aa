wrapped = []
foreach name : [
  'connect',
  'defences_restore',
  'defences_show',
  'defences_switch',
  'g_get_monotonic_time',
  'g_timeout_add',
  'getifaddrs',
  'if_indextoname',
  'poll',
  'send',
  'socket',
]
  wrapped += '-Wl,--wrap=' + name
endforeach

mocks = static_library(
  'mocks',
  'certificates.c',
  'damage.c',
  'gateway.c',
  'lines.c',
  'mock_charon.c',
  'mock_kernel.c',
  'script.c',
  get_option('libfuzzer') ? [] : 'replay.c',
  c_args: ['-DCORPUS="@0@"'.format(meson.current_source_dir() / 'corpus'), '-Wno-missing-prototypes'],
  dependencies: agent_dep,
)

foreach name, mutants : {'set': 30, 'vici': 20, 'netlink': 30, 'state': 30}
  target = executable(
    'fuzz_' + name,
    'fuzz_' + name + '.c',
    link_whole: mocks,
    link_args: [wrapped, get_option('libfuzzer') ? '-fsanitize=fuzzer' : []],
    dependencies: agent_dep,
  )
  test(
    'fuzz_' + name,
    target,
    args: [meson.current_source_dir() / 'corpus' / name, mutants.to_string()],
    env: {'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1'},
    timeout: 120,
  )
endforeach
