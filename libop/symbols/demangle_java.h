/* Java methods as JVMTI agents name them: the class's descriptor, the name, and the method's. */
#pragma once

#include <stdbool.h>

/** "Ljava/lang/String;charAt(I)C" becomes "char java.lang.String.charAt(int)", or if @is_brief
 *  "java.lang.String.charAt". The result is to be freed; NULL for any other kind of name. */
char *op_demangle_java(const char *name, bool is_brief);
