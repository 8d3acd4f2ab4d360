# The runtime is compiled once to native code, which goes into hottap and into every target, and
# once to bitcode, from which the RT_FAST functions are inlined into handlers.
runtime_files = files(
  'os.c',
)
subdir('guest')

runtime_flags = [
  '-O2', '-ffreestanding', '-fno-builtin', '-fPIE', '-fvisibility=hidden', '-fno-jump-tables',
  '-mgeneral-regs-only', '-mno-red-zone', '-mstack-alignment=8', '-fomit-frame-pointer',
  '-fno-stack-protector', '-fcf-protection=none', '-fno-strict-aliasing', '-fno-sanitize=all',
]
runtime = static_library('runtime', runtime_files,
  c_args: runtime_flags,
  include_directories: includes,
  pic: false,
)
