/*
 * Trace units for a guest that has none: PMUs named intel_pt and cs_etm over Linux's own AUX rings.
 * For tests under QEMU only. spell.h says where their trace comes from.
 */
#include <linux/dmi.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "cores.h"
#include "probes.h"
#include "unit.h"

static char *model = "pt";
module_param(model, charp, 0444);
MODULE_PARM_DESC(model, "pt, or one of the CoreSight models in cs_files.c");

static const struct unit *unit;

unsigned int spell_in_kernel(unsigned int number);

static long trace(const void __user *argument)
{
	struct spell_request request;

	if (copy_from_user(&request, argument, sizeof(request)))
		return -EFAULT;
	if (request.in_kernel) {
		spell_in_kernel(request.number);
		request.x86_routine = (u64)spell_in_kernel;
	}
	local_irq_disable();
	int result = unit_is_tracing() ? unit->trace(&request) : 0;
	cores_count();
	/* Those of a call that was not traced are not the next one's. */
	probes_take_sightings();
	local_irq_enable();
	return result;
}

static long control(struct file *file, unsigned int command, unsigned long argument)
{
	switch (command) {
	case SPELL_TRACE:
		return trace((const void __user *)argument);
	case SPELL_IS_TRACING:
		return unit_is_tracing();
	case SPELL_COUNT_READS:
		return atomic_read(&unit_reads);
	case SPELL_SET_VMX:
		intel_pt_set_vmx(argument);
		return 0;
	default:
		return -ENOTTY;
	}
}

static const struct file_operations operations = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = control,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = SPELL_DEVICE,
	.fops = &operations,
	.mode = 0666,
};

static int __init load(void)
{
	/* Any other kernel runs somebody's real machine. */
	if (!dmi_match(DMI_PRODUCT_NAME, "itrace-test-guest"))
		return -EPERM;

	unit = strcmp(model, "pt") ? &cs_etm_unit : &intel_pt_unit;
	int error = unit->create(model);
	if (error)
		return error;
	error = cores_create();
	if (error)
		goto destroy_unit;
	error = probes_create();
	if (error)
		goto destroy_cores;
	error = misc_register(&device);
	if (!error)
		return 0;
	probes_destroy();
destroy_cores:
	cores_destroy();
destroy_unit:
	unit->destroy();
	return error;
}
module_init(load);

static void __exit unload(void)
{
	misc_deregister(&device);
	probes_destroy();
	cores_destroy();
	unit->destroy();
}
module_exit(unload);

MODULE_DESCRIPTION("Stand-ins for Intel PT and CoreSight, for itrace's tests");
MODULE_LICENSE("Dual MIT/GPL");
