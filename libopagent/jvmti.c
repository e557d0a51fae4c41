/* libjvmti_oprofile: tells libopagent of the code that a Java virtual machine generates. */
#include <errno.h>
#include <jvmti.h>
#include <stdatomic.h>
#include <string.h>

#include "libop/base/buffer.h"
#include "libop/base/cleanup.h"
#include "libopagent/java_lines.h"

#define NAME "libjvmti_oprofile"

/* It lives as long as the process, since events can come until the end. */
struct agent {
	op_agent_t handle;
	atomic_bool has_complained;
};

static struct agent *agent_of(jvmtiEnv *jvmti)
{
	void *agent = NULL;

	(*jvmti)->GetEnvironmentLocalStorage(jvmti, &agent);
	return agent;
}

/* Takes the result of a call to libopagent, and returns whether it went well. */
static bool check(struct agent *agent, int result)
{
	if (result && !atomic_exchange(&agent->has_complained, true))
		fprintf(stderr, NAME ": profiles will lack names: %s\n", strerror(errno));
	return !result;
}

/* As "Ljava/lang/String;charAt(I)C", which reports demangle. Leaves @name empty on failure. */
static void name_method(jvmtiEnv *jvmti, jmethodID method, struct op_buffer *name)
{
	char *parts[3] = { 0 };
	jclass class;

	if (!(*jvmti)->GetMethodDeclaringClass(jvmti, method, &class) &&
	    !(*jvmti)->GetClassSignature(jvmti, class, &parts[0], NULL) &&
	    !(*jvmti)->GetMethodName(jvmti, method, &parts[1], &parts[2], NULL))
		op_buffer_printf(name, "%s%s%s", parts[0], parts[1], parts[2]);
	for (size_t i = 0; i < OP_COUNT_OF(parts); i++)
		java_free(jvmti, parts[i]);
}

static void JNICALL on_method(jvmtiEnv *jvmti, jmethodID method, jint size, const void *code,
			      jint map_length, const jvmtiAddrLocationMap *map, const void *records)
{
	OP_AUTO(java_lines_free) struct java_lines lines = { .jvmti = jvmti };
	OP_AUTO(op_buffer_free) struct op_buffer name = { 0 };
	struct agent *agent = agent_of(jvmti);

	/* Even without a name, it ends that of the code which was there. */
	name_method(jvmti, method, &name);
	if (check(agent, op_write_native_code(agent->handle, op_buffer_text(&name), (uintptr_t)code,
					      code, (unsigned)size)) &&
	    java_lines_find(&lines, &(struct java_code){ method, code, map, map_length, records }))
		check(agent, op_write_debug_line_info(agent->handle, code, lines.found.count,
						      lines.found.items));
}

static void JNICALL on_unload(jvmtiEnv *jvmti, jmethodID method, const void *code)
{
	struct agent *agent = agent_of(jvmti);

	(void)method;
	check(agent, op_unload_native_code(agent->handle, (uintptr_t)code));
}

/* The interpreter, stubs and adapters. */
static void JNICALL on_other_code(jvmtiEnv *jvmti, const char *name, const void *code, jint size)
{
	struct agent *agent = agent_of(jvmti);

	check(agent,
	      op_write_native_code(agent->handle, name, (uintptr_t)code, code, (unsigned)size));
}

static jvmtiError subscribe(jvmtiEnv *jvmti, struct agent *agent, bool is_running)
{
	static const jvmtiEvent events[] = { JVMTI_EVENT_DYNAMIC_CODE_GENERATED,
					     JVMTI_EVENT_COMPILED_METHOD_UNLOAD,
					     JVMTI_EVENT_COMPILED_METHOD_LOAD };
	jvmtiCapabilities needed = { .can_generate_compiled_method_load_events = 1 };
	jvmtiCapabilities for_lines = { .can_get_source_file_name = 1, .can_get_line_numbers = 1 };
	jvmtiEventCallbacks callbacks = { .CompiledMethodLoad = on_method,
					  .CompiledMethodUnload = on_unload,
					  .DynamicCodeGenerated = on_other_code };
	jvmtiError err = (*jvmti)->AddCapabilities(jvmti, &needed);

	/* Names are worth having without lines. */
	(*jvmti)->AddCapabilities(jvmti, &for_lines);
	if (!err)
		err = (*jvmti)->SetEnvironmentLocalStorage(jvmti, agent);
	if (!err)
		err = (*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof(callbacks));
	for (size_t i = 0; !err && i < OP_COUNT_OF(events); i++)
		err = (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, events[i], NULL);
	if (!err && is_running)
		err = (*jvmti)->GenerateEvents(jvmti, JVMTI_EVENT_DYNAMIC_CODE_GENERATED);
	if (!err && is_running)
		err = (*jvmti)->GenerateEvents(jvmti, JVMTI_EVENT_COMPILED_METHOD_LOAD);
	return err;
}

static jint start(JavaVM *machine, bool is_running)
{
	OP_AUTO(op_freep) struct agent *agent = calloc(1, sizeof(*agent));
	void *jvmti;

	if (!agent || !(agent->handle = op_open_agent())) {
		fprintf(stderr, NAME ": cannot create the file for names: %s\n", strerror(errno));
		return JNI_ERR;
	}

	int err = (*machine)->GetEnv(machine, &jvmti, JVMTI_VERSION_1_0);

	if (!err)
		err = (int)subscribe(jvmti, OP_TAKE(agent), is_running);
	if (err)
		fprintf(stderr, NAME ": this JVM does not tell of its code (JVMTI error %d)\n",
			err);
	return err ? JNI_ERR : JNI_OK;
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved)
{
	(void)options;
	(void)reserved;
	return start(vm, false);
}

JNIEXPORT jint JNICALL Agent_OnAttach(JavaVM *vm, char *options, void *reserved)
{
	(void)options;
	(void)reserved;
	return start(vm, true);
}
