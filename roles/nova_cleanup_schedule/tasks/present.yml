---
# Here and below, the module command would expand a $ or a ~ in the user's text.
- name: Find the ansible-playbook command # noqa: command-instead-of-shell
  ansible.builtin.shell:
    cmd: "{{ _nova_cleanup_schedule_find | map('quote') | join(' ') }}"
  register: _nova_cleanup_schedule_command
  check_mode: false
  changed_when: false

- name: Check that systemd accepts the calendar event
  ansible.builtin.command:
    argv: [systemd-analyze, calendar, --, "{{ nova_cleanup_schedule_on_calendar }}"]
  check_mode: false
  changed_when: false

# Nova reads a folder policy.d beside its config as access rules, and would fail on our file.
- name: Check that the config folder is not Nova's own
  ansible.builtin.stat:
    path: "{{ nova_cleanup_schedule_config_dir }}/nova.conf"
  register: _nova_cleanup_schedule_nova
- name: Refuse Nova's own folder
  ansible.builtin.fail:
    msg: The timer was not changed, because nova_cleanup_schedule_config_dir has a nova.conf. Give the timer a folder of its own.
  when: _nova_cleanup_schedule_nova.stat.exists

- name: Create the folders for the variables and the policy
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    mode: "0755"
  loop:
    - "{{ nova_cleanup_schedule_config_dir }}"
    - "{{ _nova_cleanup_schedule_policy | dirname }}"

- name: Store the timer's retention and holds as the policy
  ansible.builtin.copy:
    src: "{{ _nova_cleanup_schedule_checked.policy_file }}"
    dest: "{{ _nova_cleanup_schedule_policy }}"
    mode: "0644"

- name: Create the folder for the units, if it is missing # noqa: risky-file-permissions (an existing folder keeps its mode)
  ansible.builtin.file:
    path: "{{ nova_cleanup_schedule_unit_dir }}"
    state: directory

- name: Store the variables for the timer
  ansible.builtin.copy:
    src: "{{ _nova_cleanup_schedule_checked.variables_file }}"
    dest: "{{ _nova_cleanup_schedule_file }}"
    owner: "{{ nova_cleanup_schedule_user }}"
    mode: "0600"
  diff: false

- name: Write the systemd units
  ansible.builtin.template:
    src: "{{ item }}.j2"
    dest: "{{ _nova_cleanup_schedule_unit }}.{{ item }}"
    mode: "0644"
  loop: [service, timer]
  register: _nova_cleanup_schedule_units

- name: Start the timer
  ansible.builtin.systemd_service:
    name: "{{ nova_cleanup_schedule_name }}.timer"
    enabled: true
    state: "{{ 'restarted' if _nova_cleanup_schedule_units is changed else 'started' }}"
    daemon_reload: "{{ _nova_cleanup_schedule_units is changed }}"
  when: nova_cleanup_schedule_activate | bool and not (ansible_check_mode and _nova_cleanup_schedule_units is changed)

# A service gets its own user's home folder, and none of the environment of the shell that installs it.
- name: Check that the service can find the collection # noqa: command-instead-of-shell
  ansible.builtin.shell:
    cmd: "{{ (_nova_cleanup_schedule_as_service + _nova_cleanup_schedule_pairs + _nova_cleanup_schedule_probe) | map('quote') | join(' ') }}"
    chdir: /
  register: _nova_cleanup_schedule_found
  changed_when: false
  failed_when: false

- name: Summary
  ansible.builtin.debug:
    msg:
      - "The timer {{ nova_cleanup_schedule_name }} starts the playbook {{ nova_cleanup_schedule_playbook }} at: {{ nova_cleanup_schedule_on_calendar }}"
      - "{{ _nova_cleanup_schedule_checked.retention }}"
      - "{{ _nova_cleanup_schedule_checked.holds }}"
      - "Its retention and holds are now the policy in {{ _nova_cleanup_schedule_policy }}. {{ _nova_cleanup_schedule_checked.reach }}"
      - "Its units are {{ _nova_cleanup_schedule_unit }}.service and .timer. Its variables are in {{ _nova_cleanup_schedule_file }}."
      - >-
        {{ 'The timer is on' if nova_cleanup_schedule_activate | bool else 'The timer was not switched on' }}, and its login is not tested.
        To try it, run: systemctl start {{ nova_cleanup_schedule_name }}.service

- name: Warn that the timer's runs will fail
  ansible.builtin.debug:
    msg:
      - WARNING. The service cannot find the collection, so every run of the timer will fail.
      - Install the collection into /usr/share/ansible/collections. Or set ANSIBLE_COLLECTIONS_PATH in nova_cleanup_schedule_environment.
      - "On the controller, that folder is {{ role_path.rpartition('/ansible_collections/')[0] }}"
      - "The check said: {{ _nova_cleanup_schedule_found.stderr }}"
  when: not ansible_check_mode and _nova_cleanup_schedule_found.rc != 0
