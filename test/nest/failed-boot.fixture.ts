import { Test } from '@nestjs/testing';
import { LockService, RedisLockModule } from 'nestjs-redis-lock';

export default (redis: string) => ({
  async boot() {
    const useFactory = () => Promise.reject(new Error('No database'));
    await Test.createTestingModule({
      imports: [RedisLockModule.forRoot({ redis })],
      providers: [{ provide: 'database', inject: [LockService], useFactory }],
    }).compile();
  },
});
