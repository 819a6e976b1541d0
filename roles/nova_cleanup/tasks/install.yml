---
- name: Install the libraries that the host lacks
  tags: [always]
  check_mode: false
  block:
    - name: Make a virtual environment
      ansible.builtin.command:
        argv: ["{{ ansible_facts.python.executable }}", -m, venv, "{{ _found.venv }}"]
        creates: "{{ _found.venv }}/bin/pip"
        expand_argument_vars: false

    - name: Install into it
      ansible.builtin.command:
        argv: "{{ [_found.venv ~ '/bin/pip', 'install', '--quiet'] + nova_cleanup_pip_arguments + _packages }}"
        expand_argument_vars: false
      vars:
        _packages: "{{ _found.venv_lacks | unique | map('extract', {'pymysql': 'PyMySQL', 'openstack': 'openstacksdk'}) | list }}"
      when: _found.venv_lacks | length > 0
      changed_when: true

    # Not ansible_python_interpreter, which an extra variable would override.
    - name: Use them
      ansible.builtin.set_fact:
        _nova_cleanup_environment: "{{ _nova_cleanup_environment | combine({'PYTHONPATH': _found.site}) }}"
