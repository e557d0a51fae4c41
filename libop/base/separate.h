/* What --separate asks for. These values are stored in sample files. */
#pragma once

enum op_separate {
	/* Reports file a library's samples under the application that ran it... */
	OP_SEPARATE_LIB = 1,
	/* ...and the kernel's too. */
	OP_SEPARATE_KERNEL = 2,
	OP_SEPARATE_THREAD = 4,
	OP_SEPARATE_CPU = 8,
	OP_SEPARATE_ALL = 15,
};
