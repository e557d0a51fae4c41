# Never run: the tests make up traces of it. Every branch and target has a label.
	.macro function name
	.globl \name
	.type \name, @function
\name:
	.endm

	function _start
call_work:
	call work
after_work:
	syscall
	.size _start, . - _start

	function work
	nop
again:
	call leaf
call_pointer:
	call *%rax
loop_end:
	jne again
kernel_call:
	syscall
tail_jump:
	jmp leaf
	.size work, . - work

	function other
	nop
other_end:
	ret
	.size other, . - other

	function leaf
	ret
	.size leaf, . - leaf
