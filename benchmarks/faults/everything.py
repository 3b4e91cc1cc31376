"""Every planted fault that lies in a single call, all at once."""

import attributes
import lowering
import sizes
import structure
import values
from planting import adapter

FAULTS = {
    name: fault
    for module in (lowering, attributes, values, sizes, structure)
    for name, fault in module.catalog.faults.items()
}
everything = adapter(*FAULTS.values())
