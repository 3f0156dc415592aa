plugin_sources = files(
  'calendar.c',
  'classifier.c',
  'compound_action.c',
  'ipso_filter.c',
  'offset_filter.c',
  'time_filter.c',
  'compound_filter.c',
  'range_filter.c',
  'registry.c',
  'static_actions.c',
  'static_filters.c',
  'header_edits.c',
  'kernel/conversation.c',
  'kernel/egress.c',
  'kernel/own_table.c',
  'kernel/program.c',
  'kernel/queues.c',
  'kernel/steps.c',
  'kernel/tracking.c',
  'normalize.c',
  'syn_guard.c',
  'bandwidth.c',
  'prefix_tree.c',
  'rate_monitor.c',
)

# Each NAME.bpf.c becomes NAME_bytecode. Debian keeps <asm/types.h> under the target's triplet.
clang = find_program('clang', 'clang-14')
triplet = run_command(cc.cmd_array(), '-print-multiarch', check: true).stdout().strip()
foreach name : ['header_edits', 'malformed', 'prefix_tree', 'retransmissions']
  compiled = custom_target(
    input: name + '.bpf.c',
    output: name + '.bpf.o',
    depfile: name + '.bpf.d',
    command: [
      clang, '-target', 'bpf', '-O2', '-g', '-Wall', '-Wextra', '-Werror',
      '-ffile-prefix-map=' + meson.project_build_root() + '=.',
      '-idirafter', '/usr/include' / triplet,
      '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
  plugin_sources += custom_target(
    input: compiled,
    output: name + '_bytecode.c',
    command: [find_program('python3'), files('kernel/embed.py'), '@INPUT@', '@OUTPUT@'],
  )
endforeach
