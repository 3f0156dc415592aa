project(
  'palisade-agent',
  'c',
  version: '0.1.0',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu11', 'buildtype=debugoptimized', 'warning_level=2', 'werror=true'],
)

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DPALISADE_VERSION="@0@"'.format(meson.project_version()),
  '-Wformat=2',
  '-Wmissing-prototypes',
  '-Wshadow',
  '-Wno-missing-field-initializers',
  '-fstack-protector-strong',
  language: 'c',
)

if get_option('b_sanitize') == 'none' and get_option('optimization') not in ['0', 'plain']
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
if get_option('libfuzzer')
  # The mutators know the formats, so tracing comparisons would only cost time.
  add_project_arguments('-fsanitize=fuzzer-no-link', '-fno-sanitize-coverage=trace-cmp', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'c')

cc = meson.get_compiler('c')
libraries = [
  dependency('glib-2.0', version: '>=2.70', include_type: 'system'),
  dependency('libbpf', version: '>=1.0'),
  dependency('libcap'),
  dependency('libcrypto', version: '>=3.0'),
  dependency('libkmod'),
  dependency('libmnl'),
  dependency('libnftnl'),
  dependency('sqlite3'),
  cc.find_library('netsnmp'),
  cc.find_library('netsnmpagent'),
]

mib = custom_target(
  output: ['mib.h', 'mib.c'],
  command: [meson.project_source_root() / '.venv/bin/python', files('mibs/generate.py'), '--c', '@OUTDIR@'],
  depend_files: files(
    'mibs/DIFFSERV-MIB.txt',
    'mibs/IPSEC-IKEACTION-MIB.txt',
    'mibs/IPSEC-IPSECACTION-MIB.txt',
    'mibs/IPSEC-SPD-MIB.txt',
    'mibs/PALISADE-MIB.txt',
    'mibs/mib_model.py',
  ),
)

subdir('agent')
subdir('pep-plugins')

includes = include_directories('.', 'agent', 'pep-plugins')
agent_library = static_library(
  'agent',
  [mib, agent_sources, ipsec_sources, plugin_sources],
  include_directories: includes,
  dependencies: libraries,
)
agent_dep = declare_dependency(
  sources: mib[0],
  link_with: agent_library,
  include_directories: includes,
  dependencies: libraries,
)
executable('palisade-agent', 'agent/main.c', dependencies: agent_dep, pie: true)

cmocka_dep = dependency('cmocka', required: false, disabler: true)
if get_option('b_sanitize') != 'none'
  subdir('tests/unit')
  subdir('tests/ipsec')
  subdir('tests/fuzz')
endif
