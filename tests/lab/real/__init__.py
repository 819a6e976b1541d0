"""Real drivers for the lab: libvirt with QEMU and no KVM, Cinder on Ceph, and Neutron on OVN."""
