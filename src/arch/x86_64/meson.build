sources += files('listing.c', 'operand.c', 'plan.c', 'registers.c', 'stub.c', 'syscalls.c')
