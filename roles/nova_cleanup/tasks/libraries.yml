---
- name: Find the host's Python
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", python]

- name: Look for PyMySQL and openstacksdk
  ansible.builtin.command:
    argv:
      - "{{ ansible_facts.python.executable }}"
      - -c
      - |
        import importlib.machinery, json, os, sys
        venv = os.path.join(os.path.abspath(sys.argv[1]), os.path.expanduser(sys.argv[2]), "python%d.%d" % sys.version_info[:2])
        site = os.path.join(venv, "lib", os.path.basename(venv), "site-packages")
        def lacking(path):
            return [name for name in sys.argv[3:] if not importlib.machinery.PathFinder.find_spec(name, path)]
        print(json.dumps({"venv": venv, "site": site, "host_lacks": lacking(sys.path[1:]), "venv_lacks": lacking([site])}))
      - "{{ _nova_cleanup_folder }}"
      - "{{ nova_cleanup_state_dir }}"
      - pymysql
      - "{{ 'openstack' if nova_cleanup_cloud_steps | bool and 'cloud' not in ansible_skip_tags else 'pymysql' }}"
    expand_argument_vars: false
  register: _nova_cleanup_probe
  changed_when: false

- name: Install them in a private virtual environment
  ansible.builtin.include_tasks: install.yml
  vars:
    _found: "{{ _nova_cleanup_probe.stdout | from_json }}"
  when: _found.host_lacks | length > 0
