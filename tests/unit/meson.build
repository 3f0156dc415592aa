foreach name : ['calendar', 'classifier', 'limits', 'marks', 'prefix_tree', 'state']
  test(
    name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: [agent_dep, cmocka_dep]),
    timeout: 120,
  )
endforeach
