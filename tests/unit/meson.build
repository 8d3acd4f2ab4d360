# One program for each NAME_test.c, in alphabetical order.
unit_tests = [
]

foreach name : unit_tests
  test(name, executable(name + '_test', name + '_test.c', dependencies: [core, cmocka]))
endforeach
