---
nova_cleanup_schedule_state: present
nova_cleanup_schedule_name: nova-cleanup
nova_cleanup_schedule_playbook: run
nova_cleanup_schedule_on_calendar: "*-*-* 03:00:00"
nova_cleanup_schedule_jitter_minutes: 30
nova_cleanup_schedule_budget_minutes: 60
nova_cleanup_schedule_keep_reports: 30
nova_cleanup_schedule_variables: {}
nova_cleanup_schedule_environment: {}
nova_cleanup_schedule_user: root
nova_cleanup_schedule_ansible_playbook: ansible-playbook
nova_cleanup_schedule_unit_dir: /etc/systemd/system
nova_cleanup_schedule_config_dir: /etc/nova-cleanup
nova_cleanup_schedule_activate: true
